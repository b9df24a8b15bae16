"""The uscartilage command."""
