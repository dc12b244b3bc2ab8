"""What a request needs, what it will cost, and why it may be refused."""
