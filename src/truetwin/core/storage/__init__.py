"""Reads with a stated limit, and outputs that appear whole and never replace a user's file."""

from truetwin.core.storage.archives import npy_bytes as npy_bytes
from truetwin.core.storage.archives import parse_npy as parse_npy
from truetwin.core.storage.archives import read_npz as read_npz
from truetwin.core.storage.archives import unzipped as unzipped
from truetwin.core.storage.archives import zipped as zipped
from truetwin.core.storage.inputs import Inputs as Inputs
from truetwin.core.storage.inputs import note_input as note_input
from truetwin.core.storage.inputs import spare_inputs as spare_inputs
from truetwin.core.storage.outputs import Output as Output
from truetwin.core.storage.reading import MIB as MIB
from truetwin.core.storage.reading import check_digest as check_digest
from truetwin.core.storage.reading import check_size as check_size
from truetwin.core.storage.reading import digest as digest
from truetwin.core.storage.reading import fault as fault
from truetwin.core.storage.reading import file_digest as file_digest
from truetwin.core.storage.reading import has_mark as has_mark
from truetwin.core.storage.reading import parse_json as parse_json
from truetwin.core.storage.reading import read_bytes as read_bytes
from truetwin.core.storage.reading import read_json as read_json
from truetwin.core.storage.receipts import RECEIPT as RECEIPT
from truetwin.core.storage.receipts import Receipt as Receipt
from truetwin.core.storage.records import FileFormat as FileFormat
from truetwin.core.storage.records import Record as Record
from truetwin.core.storage.records import check_version as check_version
from truetwin.core.storage.records import explain as explain
from truetwin.core.storage.records import validated as validated
