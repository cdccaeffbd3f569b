"""The cases that are nets. Their expected values come from one operator's source after another."""
