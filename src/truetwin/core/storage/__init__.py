"""Reads with a stated limit, and outputs that appear whole and never replace a user's file."""

from truetwin.core.storage.contents import MIB as MIB
from truetwin.core.storage.contents import array_from_npy as array_from_npy
from truetwin.core.storage.contents import check_size as check_size
from truetwin.core.storage.contents import digest as digest
from truetwin.core.storage.contents import file_digest as file_digest
from truetwin.core.storage.contents import has_mark as has_mark
from truetwin.core.storage.contents import read_bytes as read_bytes
from truetwin.core.storage.contents import read_json as read_json
from truetwin.core.storage.contents import read_manifest as read_manifest
from truetwin.core.storage.contents import read_npz as read_npz
from truetwin.core.storage.contents import zipped as zipped
from truetwin.core.storage.drafts import draft_beside as draft_beside
from truetwin.core.storage.drafts import sync as sync
from truetwin.core.storage.inputs import Inputs as Inputs
from truetwin.core.storage.inputs import note_input as note_input
from truetwin.core.storage.inputs import spare_inputs as spare_inputs
from truetwin.core.storage.outputs import Output as Output
from truetwin.core.storage.receipts import RECEIPT as RECEIPT
from truetwin.core.storage.receipts import Receipt as Receipt
