/* Runs SCRIPT as root for the account CALLER alone, since the kernel ignores the setuid bit of a script. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { UNABLE_TO_EXECUTE = 7, INVALID_CONTAINER_EXEC_PERMISSIONS = 22, OWN_ARGUMENTS = 7 };

int main(int argc, char **argv) {
    char program[PATH_MAX] = "", caller[16];
    char *environment[] = {"PATH=/usr/bin:/bin", NULL};
    char *arguments[OWN_ARGUMENTS + argc];

    if (argc < 1 || getuid() != CALLER || readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        fputs("Only the NodeManager's user may run container-executor.\n", stderr);
        return INVALID_CONTAINER_EXEC_PERMISSIONS;
    }
    snprintf(caller, sizeof caller, "%d", CALLER);
    char *own[OWN_ARGUMENTS] = {PYTHON, "-I", "-S", SCRIPT, ROOT, program, caller};
    for (int n = 0; n < OWN_ARGUMENTS + argc; n++) {
        arguments[n] = n < OWN_ARGUMENTS ? own[n] : argv[n - OWN_ARGUMENTS + 1];
    }
    /* Like the native one, it goes on where setuid has no effect, and fails once it needs root. */
    if (geteuid() == 0 && (setresgid(0, 0, 0) != 0 || setresuid(0, 0, 0) != 0)) {
        perror("container-executor");
    }
    execve(PYTHON, arguments, environment);
    perror(PYTHON);
    return UNABLE_TO_EXECUTE;
}
