"""Reading PDF, Word, HTML, email and text files, and adding a text to a copy of one."""
