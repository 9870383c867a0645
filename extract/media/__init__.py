"""Reading and writing video files. Nothing outside this folder imports PyAV."""
