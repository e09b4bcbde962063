"""What `init` needs: guesses at where a repository's tools are, and the files to write."""
