"""DICOM objects made from other objects, and their bytes."""

from copy import deepcopy
from io import BytesIO

from pydicom import Dataset, dcmwrite
from pydicom.uid import KeyObjectSelectionDocumentStorage, generate_uid


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def changed(image, pixels=None, **attributes):
    """A copy with other pixels or attributes; `None` removes one."""
    image = deepcopy(image)
    if pixels is not None:
        image.PixelData, (image.Rows, image.Columns) = pixels.tobytes(), pixels.shape
    for keyword, value in attributes.items():
        image.pop(keyword, None)
        if value is not None:
            setattr(image, keyword, value)
    return image


def another(image, **attributes):
    """A new object of the same study."""
    return changed(image, SOPInstanceUID=generate_uid(), **attributes)


def selection_note(image, title, uids):
    """A key object selection in the study of `image`, with a title from DICOM's codes."""
    cited = [item(ReferencedSOPInstanceUID=uid) for uid in uids]
    return another(
        image,
        SOPClassUID=KeyObjectSelectionDocumentStorage,
        Modality="KO",
        PixelData=None,
        ConceptNameCodeSequence=[item(CodeValue=title, CodingSchemeDesignator="DCM")],
        CurrentRequestedProcedureEvidenceSequence=[
            item(ReferencedSeriesSequence=[item(ReferencedSOPSequence=cited)])
        ],
    )


def rejection_note(*images):
    return selection_note(images[0], "113001", [image.SOPInstanceUID for image in images])


def part10(dataset):
    stream = BytesIO()
    dcmwrite(stream, dataset, enforce_file_format=True)
    return stream.getvalue()
