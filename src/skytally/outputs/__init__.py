"""SkyTally's result folder: its files, layers and training sets, read and written."""
