"""The verbs. Each folder holds one: its `function`, its `cli` flags and its `report`."""
