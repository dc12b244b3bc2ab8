"""Small files like those of microscopes, scanners and satellites, each with a plain twin."""

import io
import tarfile
import zipfile

import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from tests.support.samples import encoded, write

CLASSES = "cat", "dog"


def picture(number, bands=3, shape=(24, 32)):
    """(H, W, bands) uint8, smooth, and from black to white in every band."""
    coarse = np.random.default_rng(number).integers(0, 256, (bands, 4, 4), dtype=np.uint8)
    smooth = [Image.fromarray(x).resize(shape[::-1], Image.Resampling.BICUBIC) for x in coarse]
    values = np.dstack(smooth)
    values[:2, -2:], values[-2:, -2:] = 0, 255
    return values


def grey(number):
    return picture(number)[..., 0]


def png(values):
    return encoded(Image.fromarray(values))


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def tile(values):
    """(H, W, bands), as GDAL writes it."""
    return tiff(values, photometric="minisblack", planarconfig="contig")


def dicom(values, bits=12, photometric="MONOCHROME2", syntax=None, **tags):
    file = pydicom.Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, "1.2.3"
    file.set_pixel_data(values, photometric, bits, generate_instance_uid=False)
    file.update(tags)
    if syntax:
        uid, encode = syntax
        file.PixelData = pydicom.encaps.encapsulate([encode(values)])
        file["PixelData"].is_undefined_length, file.file_meta.TransferSyntaxUID = True, uid
    file.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def write_set(root, content_of, suffix=".png", count=12):
    """Image N is `CLASS/N`, where the classes take turns."""
    for number in range(count):
        write(root / CLASSES[number % 2] / f"{number}{suffix}", content_of(number))
    return root


def tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
