"""What a new study takes from earlier ones, and what it must allow for because of them."""
