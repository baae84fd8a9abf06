/* Loaded before the C library, this reports each path that any code in a job, or in its workers, hands to that library.
 *
 * REFGAMES_WATCH names the log. A record is a kind, the time of the file's last change, and its path, ended by a zero.
 * The kinds are r for reading or listing, s for asking after a file, and w for changing one.
 * REFGAMES_SCRATCH names a folder. Whatever would be changed outside it then has a twin there, which takes its place.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLOTS (1 << 22)

const int refgames_watches = 1;
/* Hashes of the records so far. Forks share it, so that the workers of each epoch do not report every image again. */
static uint64_t *reported;

__attribute__((constructor)) static void start(void) {
    void *table = mmap(0, SLOTS * sizeof *reported, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    reported = table == MAP_FAILED ? 0 : table;
}

static uint64_t hash(uint64_t so_far, const char *text) {
    while (*text) so_far = (so_far ^ (unsigned char)*text++) * 1099511628211u;
    return so_far;
}

static int starts(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

/* In nanoseconds, or 0 if there is no such file. These are raw calls, which do not come back here. */
static long long changed_at(const char *path) {
    struct stat found;
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &found, 0)) return 0;
    return found.st_ctim.tv_sec * 1000000000LL + found.st_ctim.tv_nsec;
}

static int make_absolute(int folder, const char *path, char *whole) {
    char link[32] = "/proc/self/cwd";
    long length = 0;
    if (*path != '/') {
        if (folder != AT_FDCWD) sprintf(link, "/proc/self/fd/%d", folder);
        if ((length = readlink(link, whole, PATH_MAX - 2)) < 0) return 0;
        whole[length++] = '/';
    }
    while (starts(path, "./")) path += 2;
    return snprintf(whole + length, PATH_MAX - length, "%s", path) < PATH_MAX - length;
}

static void report(const char *log, char kind, const char *path) {
    char record[PATH_MAX + 32];
    uint64_t key = hash(hash(kind, log), path);
    if (reported && reported[(key >> 20) % SLOTS] == key) return;
    int length = sprintf(record, "%c %lld %s", kind, changed_at(path), path);
    long file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0 && syscall(SYS_write, file, record, length + 1) > 0 && reported) reported[(key >> 20) % SLOTS] = key;
    if (file >= 0) syscall(SYS_close, file);
}

/* Reports a path, and returns the one to use, for which `room` is. Two more kinds count as w: u opens a file to read
 * and to write, and m makes a folder. Neither hides what is there behind an empty twin. */
static long seen(char kind, long folder, long given, char *room) {
    const char *path = (const char *)given, *log = getenv("REFGAMES_WATCH"), *scratch = getenv("REFGAMES_SCRATCH");
    int error = errno;
    if (!path || !*path || !(log || scratch) || !make_absolute(folder, path, room)) return given;
    if (log && kind == 'u') report(log, 'r', room);
    if (log) report(log, strchr("um", kind) ? 'w' : kind, room);
    if (scratch && !starts(room, scratch) && !starts(room, "/dev/") && !starts(room, "/proc/")) {
        int makes_one = kind == 'w' || (strchr("um", kind) && !changed_at(room));
        snprintf(room, PATH_MAX, "%s/twin-%llx", scratch, (unsigned long long)hash(0, room));
        if (makes_one || changed_at(room)) given = (long)room;
        else if (kind == 'u') given = 0; /* refused, upon which a database opens its file to read alone */
    }
    errno = error;
    return given;
}

static char by_flags(long flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE) return 's';
    return flags & (O_WRONLY | O_TRUNC) ? 'w' : flags & (O_RDWR | O_CREAT) ? 'u' : 'r';
}

static char by_mode(long mode) { return *(char *)mode != 'r' ? 'w' : strchr((char *)mode, '+') ? 'u' : 'r'; }

/* All these functions take whole numbers and pointers, which x86-64 and Arm pass alike, so one signature serves. */
#define WRAP(name, ...)                                                \
    long wrapped_##name(long, long, long, long, long) __asm__(#name);  \
    long wrapped_##name(long a, long b, long c, long d, long e) {      \
        static long (*real)(long, long, long, long, long);             \
        char room[2][PATH_MAX];                                        \
        if (!real) real = dlsym(RTLD_NEXT, #name);                     \
        if (!real) return errno = ENOSYS, -1;                          \
        __VA_ARGS__;                                                   \
        return real(a, b, c, d, e);                                    \
    }
#define WITH_64(name, ...) WRAP(name, __VA_ARGS__) WRAP(name##64, __VA_ARGS__)
#define FIRST(kind) a = seen(kind, AT_FDCWD, a, room[0])
#define SECOND(kind) b = seen(kind, AT_FDCWD, b, room[1])
#define AT(kind) b = seen(kind, a, b, room[0])
#define OR_REFUSE(path, failure) if (!(path)) return errno = EROFS, failure
#define IF_NO_TWIN(path, changes) long given = path; changes; if (path != given && !changed_at((char *)path)) return 0

WITH_64(open, OR_REFUSE(FIRST(by_flags(b)), -1))
WRAP(__open_2, OR_REFUSE(FIRST(by_flags(b)), -1))
WRAP(__open64_2, OR_REFUSE(FIRST(by_flags(b)), -1))
WITH_64(openat, OR_REFUSE(AT(by_flags(c)), -1))
WRAP(__openat_2, OR_REFUSE(AT(by_flags(c)), -1))
WRAP(__openat64_2, OR_REFUSE(AT(by_flags(c)), -1))
WITH_64(fopen, OR_REFUSE(FIRST(by_mode(b)), 0))
WITH_64(freopen, FIRST(by_mode(b)))
WRAP(opendir, FIRST('r'))

WITH_64(stat, FIRST('s'))
WITH_64(lstat, FIRST('s'))
WITH_64(fstatat, AT('s'))
WITH_64(__xstat, SECOND('s'))
WITH_64(__lxstat, SECOND('s'))
WRAP(statx, AT('s'))
WRAP(access, FIRST('s'))
WRAP(faccessat, AT('s'))

WITH_64(creat, FIRST('w'))
WITH_64(truncate, FIRST('w'))
WRAP(mkdir, FIRST('m'))
WRAP(mkdirat, AT('m'))
WRAP(link, FIRST('w'); SECOND('w'))
WRAP(symlink, SECOND('w'))
WRAP(rename, FIRST('w'); SECOND('w'))
WRAP(renameat, AT('w'); d = seen('w', c, d, room[1]))
WRAP(renameat2, AT('w'); d = seen('w', c, d, room[1]))
WRAP(linkat, AT('w'); d = seen('w', c, d, room[1]))
WRAP(symlinkat, c = seen('w', b, c, room[0]))
WRAP(unlink, IF_NO_TWIN(a, FIRST('w')))
WRAP(remove, IF_NO_TWIN(a, FIRST('w')))
WRAP(rmdir, IF_NO_TWIN(a, FIRST('w')))
WRAP(unlinkat, IF_NO_TWIN(b, AT('w')))
