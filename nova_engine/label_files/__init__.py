"""Reading tables and region files of positions, and importing and exporting a project's labels."""
