"""The cases of the operators named `Name@2`, a family in each module."""
