"""The last step of any run that recorded something: the overview catches up with the ledger."""

from collections.abc import Sequence

from dynupdate.config import Config
from dynupdate.records.record import Record
from dynupdate.tracking import overview
from dynupdate.tracking.writer import Writer


def publish(config: Config, writer: Writer, in_hand: Sequence[Record]) -> None:
    """`in_hand` are records that need not be read back."""
    ledger = writer.ledger
    ledger.reload_aliases()
    known = {record.entry.number: record for record in in_hand}
    records = [known.get(e.number) or ledger.record(e) for e in ledger.history.line[overview.published_count(ledger) :]]
    if records:
        overview.publish(writer, config.calendar, records, {})
