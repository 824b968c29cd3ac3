"""Reads with a stated limit, and outputs that appear whole and never replace a user's file."""

from truetwin.storage.contents import MIB as MIB
from truetwin.storage.contents import array_from_npy as array_from_npy
from truetwin.storage.contents import check_size as check_size
from truetwin.storage.contents import digest as digest
from truetwin.storage.contents import file_digest as file_digest
from truetwin.storage.contents import has_mark as has_mark
from truetwin.storage.contents import read_bytes as read_bytes
from truetwin.storage.contents import read_json as read_json
from truetwin.storage.contents import read_manifest as read_manifest
from truetwin.storage.contents import read_npz as read_npz
from truetwin.storage.contents import zipped as zipped
from truetwin.storage.drafts import draft_beside as draft_beside
from truetwin.storage.drafts import sync as sync
from truetwin.storage.inputs import Inputs as Inputs
from truetwin.storage.inputs import note_input as note_input
from truetwin.storage.inputs import spare_inputs as spare_inputs
from truetwin.storage.outputs import Output as Output
from truetwin.storage.receipts import RECEIPT as RECEIPT
from truetwin.storage.receipts import Receipt as Receipt
