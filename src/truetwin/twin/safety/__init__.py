"""The one check that every motion passes before it is written for a real arm, or sent to one."""
