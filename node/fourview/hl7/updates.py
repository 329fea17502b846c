"""What an HL7 message says about patients. Times are naive, on the site's wall clock."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import StrEnum
from typing import Literal

from fourview.clinical.facts import Fact

Priority = Literal["S", "A", "R"]
"""Stat, as soon as possible, routine (HL7 table 0485)."""

# Accounts, visits, social security, licences, passports, insurance (HL7 table 0203).
_OTHER_NUMBERS = frozenset({"AN", "VN", "SS", "DL", "PPN", "MB", "SN"})


@dataclass(frozen=True)
class Identifier:
    id: str
    issuer: str = ""
    type: str = ""
    """From HL7 table 0203, such as `MR`. It is no part of the identity."""

    @property
    def is_patient_id(self) -> bool:
        """False for a visit or account number, which may equal another woman's patient ID."""
        return self.type not in _OTHER_NUMBERS


class Retirement(StrEnum):
    MERGE = "merge"
    """A40: two records were one woman."""
    CHANGE = "change"
    """A47: one record has a new identifier."""


@dataclass(frozen=True)
class Statement:
    """One version of a fact, or its deletion."""

    key: str
    """Its identity at the source, within one patient: 32 hexadecimal digits."""
    fact: Fact | None
    """`None` deletes."""
    issued: datetime
    """When the source wrote this version."""

    def over(self, stored: "Statement") -> "Statement":
        """What to keep when this arrives and `stored` has the same key.

        The later version wins, and on a tie the later arrival. A value that is merely repeated
        keeps its first date: else each ADT message after an exam would hide it from that exam.
        """
        older, newer = (stored, self) if stored.issued <= self.issued else (self, stored)
        if older.fact is None or newer.fact is None or newer.fact.recorded <= older.fact.recorded:
            return newer
        backdated = replace(
            newer.fact, recorded=older.fact.recorded, date_only=older.fact.date_only
        )
        return replace(newer, fact=backdated) if backdated == older.fact else newer


@dataclass(frozen=True)
class Order:
    """Text that the message lacks is empty, which means unchanged."""

    accession: str = ""
    study_uid: str = ""
    priority: Priority | None = None
    procedure_code: str = ""
    procedure_text: str = ""
    placer_number: str = ""
    filler_number: str = ""
    signed: bool = False
    """The message is a final or corrected read of this order. False unsigns nothing."""


@dataclass(frozen=True)
class PatientUpdate:
    identifiers: tuple[Identifier, ...]
    """All of PID-3; never empty."""
    birth_date: date | None = None
    retired: tuple[Identifier, ...] = ()
    """MRG-1: what was filed under these now belongs to `identifiers`."""
    retirement: Retirement | None = None
    statements: tuple[Statement, ...] = ()
    """No two have the same key."""
    orders: tuple[Order, ...] = ()


@dataclass(frozen=True)
class Update:
    message_key: str
    """SHA-256 of the whole message, in hexadecimal: senders do reuse control IDs."""
    patients: tuple[PatientUpdate, ...] = ()
