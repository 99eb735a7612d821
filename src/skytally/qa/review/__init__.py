"""The page on which people accept, edit and reject pairs."""
