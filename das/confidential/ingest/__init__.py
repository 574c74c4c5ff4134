"""Reading, joining and checking confidential input, and importing the field's files. Confidential side."""
