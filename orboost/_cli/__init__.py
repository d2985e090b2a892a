"""The command line: from files as people save them to models, predictions and reports."""
