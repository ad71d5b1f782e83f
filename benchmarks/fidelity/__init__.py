"""How faithful `auto` is beside its peers, and what each of its ingredients adds."""
