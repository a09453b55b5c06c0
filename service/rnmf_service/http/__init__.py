"""What the routes and the pages share: access, parsing, responses, problems and waiting."""
