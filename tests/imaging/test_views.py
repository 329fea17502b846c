from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourview.errors import UnreadableImage
from fourview.imaging.anatomy import View
from fourview.imaging.eligibility import FOR_PROCESSING, Exclusion
from fourview.imaging.header import Header, Patient
from fourview.imaging.views import choose_readable_views, choose_views
from tests.support.images import ACQUIRED, header, view_code

LATER = ACQUIRED + timedelta(minutes=2)
REPLACED = "replaced by a later image of the same view"


@pytest.mark.parametrize(
    ("winner", "loser", "reason"),
    [
        ({"acquired": LATER}, {"InstanceNumber": 9, "SeriesNumber": 9}, REPLACED),
        ({"SeriesNumber": 2}, {"InstanceNumber": 9}, REPLACED),
        ({"InstanceNumber": 10}, {"InstanceNumber": 9}, REPLACED),
        ({}, {"acquired": LATER, "SOPClassUID": FOR_PROCESSING}, "For Processing image"),
        (
            {},
            {"acquired": LATER, "SeriesDescription": "L CC C-View"},
            "a conventional 2D image was preferred",
        ),
        (
            {"ViewCodeSequence": view_code("399162004", "399209000")},
            {"acquired": LATER},
            "an implant-displaced view was preferred",
        ),
    ],
)
def test_of_two_images_of_a_view_the_right_one_wins_in_either_order(winner, loser, reason):
    winner, loser = header(**winner), header(**loser)
    for headers in ([winner, loser], [loser, winner]):
        selection = choose_views(headers)
        assert selection.images == [winner]
        assert [(s.sop_uid, s.reason) for s in selection.skipped] == [(loser.sop_uid, reason)]


def test_every_tile_is_kept_latest_first():
    tiles = [header(PartialView="YES", InstanceNumber=number) for number in (1, 2, 3)]
    assert choose_views(tiles).views == {View.LCC: tuple(reversed(tiles))}


def test_views_in_series_of_their_own_make_one_study():
    selection = choose_views(header(view, SeriesNumber=n) for n, view in enumerate(View))
    assert (list(selection.views), selection.missing) == (list(View), [])


@pytest.mark.parametrize(
    ("other", "refused"),
    [
        (Patient("2", "H", birth_date=date(1970, 1, 1)), True),
        (Patient("1", "K"), True),
        (Patient("1", birth_date=date(1971, 1, 1)), True),
        (Patient(""), True),
        (Patient("1", name="Phantom^Married"), False),
    ],
)
def test_images_of_two_women_are_not_scored_together(other, refused):
    first = replace(header(), patient=Patient("1", "H", birth_date=date(1970, 1, 1)))
    selection = choose_views([first, replace(header(View.RCC), patient=other)])
    assert len(selection.views) == (0 if refused else 2)
    assert ("identity" in (selection.refusal or "")) == refused


def test_an_unreadable_retake_gives_way_to_the_earlier_image():
    first, retake = header(), header(acquired=LATER)

    def load(image):
        if image == retake:
            raise UnreadableImage("the image is blank")
        return "pixels"

    selection, loaded = choose_readable_views([first, retake], load)
    assert (selection.images, loaded) == ([first], {first.sop_uid: "pixels"})
    assert [(s.reason, s.shows_tissue) for s in selection.skipped] == [("the image is blank", True)]


@st.composite
def studies(draw):
    views = draw(st.lists(st.sampled_from([View.LCC, View.RMLO, None]), min_size=1, max_size=8))
    flags = ("tile", "synthetic", "implant_displaced")
    return [
        Header(
            *(f"1.{number}", "", "", "1"),
            view=view,
            exclusion=None if view else Exclusion("other"),
            acquired=draw(st.sampled_from([None, ACQUIRED, LATER])),
            **{flag: draw(st.booleans()) for flag in flags},
        )
        for number, view in enumerate(views)
    ]


@settings(derandomize=True, deadline=None)
@given(studies(), st.data())
def test_each_object_is_chosen_or_skipped_once_whatever_the_order(headers, data):
    selection = choose_views(headers)
    assert choose_views(data.draw(st.permutations([*headers, headers[0]]))) == selection
    accounted = [each.sop_uid for each in (*selection.images, *selection.skipped)]
    assert sorted(accounted) == [each.sop_uid for each in headers]
    assert set(selection.views) == {each.view for each in headers} - {None}
    assert bool(selection.refusal) != bool(selection.views)
    for view, images in selection.views.items():
        assert {image.view for image in images} == {view}
        assert sum(not image.tile for image in images) <= 1
