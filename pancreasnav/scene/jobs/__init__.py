"""Long work in a child process. Only `job` needs Slicer; `child` and `tasks` run without it."""
