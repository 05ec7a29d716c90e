"""The encoder of images, its networks, and their checkpoints. It is imported when a folder holds one."""
