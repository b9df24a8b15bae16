"""A stand-in for the Slicer application: real MRML and views, and PythonQt's rules over PySide6."""
