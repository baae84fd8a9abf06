/* Loaded before the C library, this reports each path that any code in a job, or in its workers, hands to that library.
 *
 * REFGAMES_WATCH names the log. A record is a kind, the time of the file's last change, and its path, ended by a zero.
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

/* The kinds of use. READ is also for listing, and ASK is for asking after a file. The last two are reported as WRITE:
 * UPDATE opens a file to read and to write, and MAKE makes a folder. Neither hides what is there behind an empty twin. */
enum { READ = 'r', ASK = 's', WRITE = 'w', UPDATE, MAKE };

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
static long changed_at(const char *path) {
    struct stat found;
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &found, 0)) return 0;
    return found.st_ctim.tv_sec * 1000000000L + found.st_ctim.tv_nsec;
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
    uint64_t *slot = reported ? reported + (key >> 20) % SLOTS : 0;
    if (slot && *slot == key) return;
    int length = sprintf(record, "%c %ld %s", kind, changed_at(path), path);
    long file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    if (syscall(SYS_write, file, record, length + 1) > 0 && slot) *slot = key;
    syscall(SYS_close, file);
}

/* Reports a path, and returns the one to use, for which `room` is. */
static long seen(char kind, long folder, long given, char *room) {
    const char *path = (const char *)given, *log = getenv("REFGAMES_WATCH"), *scratch = getenv("REFGAMES_SCRATCH");
    int error = errno;
    int keeps_what_is_there = kind == UPDATE || kind == MAKE;
    if (!path || !*path || !(log || scratch) || !make_absolute(folder, path, room)) return given;
    if (log && kind == UPDATE) report(log, READ, room);
    if (log) report(log, keeps_what_is_there ? WRITE : kind, room);
    if (scratch && !starts(room, scratch) && !starts(room, "/dev/") && !starts(room, "/proc/")) {
        int makes_one = kind == WRITE || (keeps_what_is_there && !changed_at(room));
        snprintf(room, PATH_MAX, "%s/twin-%lx", scratch, hash(0, room));
        if (makes_one || changed_at(room)) given = (long)room;
        else if (kind == UPDATE) given = 0; /* refused, upon which a database opens its file to read alone */
    }
    errno = error;
    return given;
}

static char by_flags(long flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE) return ASK;
    return flags & (O_WRONLY | O_TRUNC) ? WRITE : flags & (O_RDWR | O_CREAT) ? UPDATE : READ;
}

static char by_mode(long mode) { return *(char *)mode != 'r' ? WRITE : strchr((char *)mode, '+') ? UPDATE : READ; }

/* All these functions take whole numbers and pointers, which x86-64 and Arm pass alike, so one signature serves. */
typedef long Function(long, long, long, long, long);
#define WRAP(name, ...)                                           \
    Function wrapped_##name __asm__(#name);                       \
    long wrapped_##name(long a, long b, long c, long d, long e) { \
        static Function *real;                                    \
        char room[2][PATH_MAX];                                   \
        if (!real) real = dlsym(RTLD_NEXT, #name);                \
        if (!real) return errno = ENOSYS, -1;                     \
        __VA_ARGS__;                                              \
        return real(a, b, c, d, e);                               \
    }
#define WITH_64(name, ...) WRAP(name, __VA_ARGS__) WRAP(name##64, __VA_ARGS__)
/* Where the path stands among the arguments. With AT, the one before it is the folder from which it starts. */
#define FIRST(kind) a = seen(kind, AT_FDCWD, a, room[0])
#define SECOND(kind) b = seen(kind, AT_FDCWD, b, room[1])
#define AT(kind) b = seen(kind, a, b, room[0])
#define OR_REFUSE(path, failure) if (!(path)) return errno = EROFS, failure
/* Functions that are alike. Fortified code calls the variants of `open` that end in _2. */
#define OPENING(name, path) WITH_64(name, OR_REFUSE(path, -1)) \
    WRAP(__##name##_2, OR_REFUSE(path, -1)) WRAP(__##name##64_2, OR_REFUSE(path, -1))
#define FROM_AND_TO_AT(name) WRAP(name, AT(WRITE); d = seen(WRITE, c, d, room[1]))
#define REMOVING(name, path, place) \
    WRAP(name, long given = path; place(WRITE); if (path != given && !changed_at((char *)path)) return 0)

OPENING(open, FIRST(by_flags(b)))
OPENING(openat, AT(by_flags(c)))
WITH_64(fopen, OR_REFUSE(FIRST(by_mode(b)), 0))
WITH_64(freopen, FIRST(by_mode(b)))
WRAP(opendir, FIRST(READ))

WITH_64(stat, FIRST(ASK))
WITH_64(lstat, FIRST(ASK))
WITH_64(fstatat, AT(ASK))
WITH_64(__xstat, SECOND(ASK))
WITH_64(__lxstat, SECOND(ASK))
WRAP(statx, AT(ASK))
WRAP(access, FIRST(ASK))
WRAP(faccessat, AT(ASK))

WITH_64(creat, FIRST(WRITE))
WITH_64(truncate, FIRST(WRITE))
WRAP(mkdir, FIRST(MAKE))
WRAP(mkdirat, AT(MAKE))
WRAP(link, FIRST(WRITE); SECOND(WRITE))
WRAP(symlink, SECOND(WRITE))
WRAP(rename, FIRST(WRITE); SECOND(WRITE))
FROM_AND_TO_AT(renameat)
FROM_AND_TO_AT(renameat2)
FROM_AND_TO_AT(linkat)
WRAP(symlinkat, c = seen(WRITE, b, c, room[0]))
REMOVING(unlink, a, FIRST)
REMOVING(remove, a, FIRST)
REMOVING(rmdir, a, FIRST)
REMOVING(unlinkat, b, AT)
