"""What a world and an agent share: scenes, the base simulator, skills and tasks. No truth."""
