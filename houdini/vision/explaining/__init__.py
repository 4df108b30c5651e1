"""What in an image causes a program's prediction."""
