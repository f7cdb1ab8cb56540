"""`--legalize-to`: rules that equate each op with a term of the target, and a cost that forbids the rest."""
