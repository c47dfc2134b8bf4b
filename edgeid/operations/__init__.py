"""The operations on a device. They run in its daemon if there is one, and otherwise directly."""
