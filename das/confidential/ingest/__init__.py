"""Reading and checking confidential input. Confidential side."""
