/* As cheap as cat: prints the file that is named by its own path and the first argument, as nvidia-smi.-q. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    static char path[4096], content[1 << 20];

    snprintf(path, sizeof path, "%s.hang", arguments[0]);
    while (access(path, F_OK) == 0)
        sleep(1);
    snprintf(path, sizeof path, "%s.%s", arguments[0], count > 1 ? arguments[1] : "plain");
    ssize_t size = read(open(path, O_RDONLY), content, sizeof content);
    return size < 0 || write(1, content, size) != size;
}
