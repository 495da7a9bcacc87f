"""What a study is: its clinics, schedule, jobs and later amendments."""
