"""Records as Markdown: a file that a team keeps in git, and the files in which hosts keep their memory."""
