"""A disk for a temporary folder that is removed with its broker."""

from kbroker.system.disk import Disk, File


class _ScratchFile(File):
    def sync(self) -> None:
        pass


class ScratchDisk(Disk):
    """Never syncs: nothing here has to survive a power cut, and syncs are most of a start."""

    file_type = _ScratchFile
    syncs = False

    def sync_folder(self, path: str) -> None:
        pass

    def sync_file_system(self, folder: str) -> None:
        pass
