"""Join tables to their sample sheets, for a study or an external cohort."""
