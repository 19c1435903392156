"""Logs and pictures, as a training leaves them."""

import io
import struct

from PIL import Image
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

from arbor.curves import read_curves, read_picture
from arbor.curves.stored import FILE, StoredPlots

# An evaluation that logs a loss which depends on the score, and draws a picture.
EVAL = """score=$(cat src/*.txt | awk '{sum += $1} END {print 50 + sum}')
mkdir -p logs
printf 'epoch,loss,val_%s\\n0,0.9%s,NA\\n1,0.7%s,0.8\\n' $1 $score $score > logs/log.csv
echo '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 1"/>' > logs/$1.svg
[ ! -e src/crash ] || { echo 2,nan,NA >> logs/log.csv; exit 1; }
echo "score: $score"
"""


def event_file(steps):
    """Return an event file, given the fields of each step's summary values."""
    events = [Event(file_version="brain.Event:2")]
    events += [Event(step=step, summary={"value": values}) for step, values in steps.items()]
    content = b""
    for event in events:
        data = event.SerializeToString()
        for part in (struct.pack("<Q", len(data)), data):
            content += part + struct.pack("<I", masked_crc32c(part))
    return content


def png(size=(300, 200), colour="red", mode="RGB"):
    encoded = io.BytesIO()
    Image.new(mode, size, colour).save(encoded, "PNG")
    return encoded.getvalue()


def stored(files, **withheld):
    """Return the files of a dev run's folder, given those that the run wrote."""
    read = read_curves(files)
    pictures = [read_picture(path, content) for path, content in files.items()]
    pictures = [picture for picture in pictures if picture]
    plots = StoredPlots(curves=read.curves, notes=read.notes, pictures=pictures, **withheld)
    return {FILE: plots.model_dump_json().encode()}
