"""Self-contained HTML reports. Matplotlib and Jinja2 are imported only from here."""
