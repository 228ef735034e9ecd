// random_files SEED COUNT makes random system calls on the files around it, and prints what each returns.

#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static void draw_path(char* text) {
  *text = 0;
  for (int names = 1 + rand() % 5 / 3; names > 0; --names) {
    const int letter = 'a' + rand() % 6;
    const int slash = names > 1 || rand() % 20 == 0;
    sprintf(text + strlen(text), slash ? "%c/" : "%c", letter);
  }
}

static long sum_of_names(int folder, const char* path) {
  DIR* listing = fdopendir(openat(folder, path, O_RDONLY | O_DIRECTORY));
  if (listing == NULL) return -1;
  long sum = 0;
  for (struct dirent* entry; (entry = readdir(listing)) != NULL;) sum += entry->d_name[0] * (1 + entry->d_type);
  closedir(listing);
  return sum;
}

// Each of these acts through a descriptor that may be open only for reading.
static long act_on(int file, int action) {
  const struct timespec times[2] = {{5, 0}, {5, 0}};
  char name[64], bytes[64] = {0};
  switch (action) {
    case 0: return fchmod(file, 0750);
    case 1: return futimens(file, times);
    case 2: return fsetxattr(file, "user.note", "new", 3, 0);
    case 3: return fchown(file, -1, getegid());
    case 4: return read(file, bytes, sizeof bytes) < 0 ? -1 : bytes[0] + 256 * (long)strlen(bytes);
    case 5:
      sprintf(name, "/proc/self/fd/%d", file);
      return truncate(name, 3);
    default: return write(file, "written", 7);
  }
}

int main(int count, char** words) {
  if (count != 3) return 2;
  srand(atoi(words[1]));
  int folders[] = {AT_FDCWD, open("../outside", O_PATH), open("a", O_RDONLY), open("../outside/b", O_RDONLY)};
  const int modes[] = {O_RDONLY, O_RDONLY, O_RDONLY | O_TRUNC, O_WRONLY | O_CREAT, O_RDWR | O_CREAT | O_EXCL,
                       O_WRONLY | O_APPEND, O_RDWR | O_NOFOLLOW, O_WRONLY | O_CREAT | O_TRUNC};
  const unsigned renames[] = {0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
  for (long number = 0; number < atol(words[2]); ++number) {
    char one[16], other[16];
    draw_path(one);
    draw_path(other);
    const int at = folders[rand() % 4], to = folders[rand() % 4], action = rand() % 14, choice = rand(), second = rand();
    struct stat status;
    long result = 0;
    if (action < 4) {
      const int file = openat(at, one, modes[choice % 8], 0640);
      result = file < 0 ? -1 : act_on(file, second % 9);
      if (file >= 0) close(file);
    }
    if (action == 4 || action == 5) result = mkdirat(at, one, 0755);
    if (action == 6) result = unlinkat(at, one, choice % 2 ? AT_REMOVEDIR : 0);
    if (action == 7 || action == 8) result = renameat2(at, one, to, other, renames[choice % 4]);
    if (action == 9) result = linkat(at, one, to, other, choice % 2 ? AT_SYMLINK_FOLLOW : 0);
    if (action == 10) result = symlinkat(other, at, one);
    if (action == 11) result = fchmodat(at, one, 0700, 0);
    if (action == 12) result = sum_of_names(at, one);
    if (action == 13 && (result = fstatat(at, one, &status, choice % 2 ? AT_SYMLINK_NOFOLLOW : 0)) == 0)
      result = status.st_mode + (S_ISREG(status.st_mode) ? 65536 * status.st_size : 0);
    // Where a call is wrong in two ways, kernels differ in which they name.
    printf("%ld: %d %s %s: %ld\n", number, action, one, other, result);
    fflush(stdout);
  }
  return 0;
}
