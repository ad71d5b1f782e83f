"""What the searches of `auto` share: its losses, the choice of a size, and the last touches."""
