"""The running service: the app, the web server's process, and a host's stack of processes."""
