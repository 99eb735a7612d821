"""InstructSAM, one step a file: plan, count, propose, embed, match, merge. `engine` runs them."""
