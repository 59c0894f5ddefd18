// btrfs allocates new blocks for every overwrite, unless the file has the `FS_NOCOW_FL` attribute (`chattr +C`). Node
// has no `ioctl` API, so this module calls libc to set the attribute.
import koffi from 'koffi';

/** The `ioctl` request numbers on 64-bit Linux for x86 and ARM. */
const FS_IOC_GETFLAGS = 0x8008_6601;
const FS_IOC_SETFLAGS = 0x4008_6602;
const FS_COMPR_FL = 0x4;
const FS_NOCOW_FL = 0x80_0000;

const ioctl = koffi.load(null).func('int ioctl(int fd, unsigned long request, ...)');

/** Sets `FS_NOCOW_FL` on the empty file `fd`. Has no effect on a file system that does not support the attribute. */
export function disableCopyOnWrite(fd: number): void {
  const flags = new Uint32Array(2);
  if (process.platform !== 'linux' || ioctl(fd, FS_IOC_GETFLAGS, 'void *', flags) !== 0) return;
  // Clears `FS_COMPR_FL`, which a file can inherit from its directory, because btrfs rejects it together with
  // `FS_NOCOW_FL`.
  flags[0] = (flags[0] & ~FS_COMPR_FL) | FS_NOCOW_FL;
  ioctl(fd, FS_IOC_SETFLAGS, 'void *', flags);
}
