"""The work of the task `transfer`: IDT from one or more sources to a target."""
