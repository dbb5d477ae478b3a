"""Reading a file of responses, in any layout, into a row for each trial."""
