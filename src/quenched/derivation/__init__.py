"""From a training energy h(f, y) to a record of steps and equations."""
