"""What every stage needs to run: errors, progress, settings, workers and a web server."""
