"""Tables, and all the guessing about them: the header, the columns, and what their numbers and offsets mean."""
