"""`swarmlead rehearse`: a real run in a scratch repository, with its mishaps staged."""
