"""Finds the red square in each frame from the Go camera beside this file."""

import numpy as np

import samepage


def main() -> None:
    with samepage.Session() as session:
        for frame in session.tensor_subscriber("cam/*"):
            red = np.asarray(frame)[:, :, 0]  # the camera's own memory, with no copy
            top = int(red.max(axis=1).argmax())
            print(f"{frame.key} frame {frame.frame_id}: square at {red[top].argmax()}, {top}")


if __name__ == "__main__":
    main()
