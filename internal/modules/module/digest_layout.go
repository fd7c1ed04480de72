package module

import "github.com/landfall-agent/landfall/internal/userdata"

// firstLayout returns the labels that the first release gave to the fields of what
// pointer points at, in their order. Machines have stored digests of these: a field
// may be renamed or moved, but its label and its place here never change.
func firstLayout(pointer any) []Field {
	switch v := pointer.(type) {
	case *userdata.User:
		return []Field{
			{"Name", &v.Name}, {"Gecos", &v.Gecos}, {"Home", &v.Home}, {"Shell", &v.Shell}, {"UID", &v.UID},
			{"PrimaryGroup", &v.PrimaryGroup}, {"Groups", &v.Groups}, {"CreateGroups", &v.CreateGroups}, {"System", &v.System},
			{"NoCreateHome", &v.NoCreateHome}, {"NoUserGroup", &v.NoUserGroup}, {"NoLogInit", &v.NoLogInit},
			{"ExpireDate", &v.ExpireDate}, {"Inactive", &v.Inactive}, {"SELinuxUser", &v.SELinuxUser},
			{"LockPasswd", &v.LockPasswd}, {"Passwd", &v.Passwd}, {"HashedPasswd", &v.HashedPasswd},
			{"PlainTextPasswd", &v.PlainTextPasswd}, {"Sudo", &v.Sudo}, {"Doas", &v.Doas},
			{"SSHAuthorizedKeys", &v.SSHAuthorizedKeys}, {"SSHImportID", &v.SSHImportID}, {"SSHRedirectUser", &v.SSHRedirectUser},
			{"Default", &v.Default},
		}
	case *userdata.Group:
		return []Field{{"Name", &v.Name}, {"Members", &v.Members}}
	case *userdata.Password:
		return []Field{{"Name", &v.Name}, {"Password", &v.Password}, {"Type", &v.Type}}
	case *userdata.HostKeys:
		return []Field{
			{"RSAPrivate", &v.RSAPrivate}, {"RSAPublic", &v.RSAPublic}, {"RSACertificate", &v.RSACertificate},
			{"ECDSAPrivate", &v.ECDSAPrivate}, {"ECDSAPublic", &v.ECDSAPublic}, {"ECDSACertificate", &v.ECDSACertificate},
			{"ED25519Private", &v.ED25519Private}, {"ED25519Public", &v.ED25519Public},
			{"ED25519Certificate", &v.ED25519Certificate},
		}
	case interface{ Layout() []Field }:
		return v.Layout()
	case *userdata.FileSource:
		return []Field{{"URI", &v.URI}, {"Headers", &v.Headers}}
	case *userdata.Package:
		return []Field{{"Name", &v.Name}, {"Version", &v.Version}, {"Manager", &v.Manager}}
	case *userdata.Apt:
		return []Field{
			{"PreserveSourcesList", &v.PreserveSourcesList}, {"DisableSuites", &v.DisableSuites}, {"Primary", &v.Primary},
			{"Security", &v.Security}, {"AddAptRepoMatch", &v.AddAptRepoMatch}, {"DebconfSelections", &v.DebconfSelections},
			{"SourcesList", &v.SourcesList}, {"Conf", &v.Conf}, {"Proxy", &v.Proxy}, {"HTTPProxy", &v.HTTPProxy},
			{"HTTPSProxy", &v.HTTPSProxy}, {"FTPProxy", &v.FTPProxy}, {"Sources", &v.Sources},
		}
	case *userdata.AptMirror:
		return []Field{
			{"Arches", &v.Arches}, {"URI", &v.URI}, {"Search", &v.Search}, {"SearchDNS", &v.SearchDNS}, {"AptKey", &v.AptKey},
		}
	case *userdata.AptKey:
		return []Field{{"Key", &v.Key}, {"KeyID", &v.KeyID}, {"KeyServer", &v.KeyServer}}
	case *userdata.AptDebconf:
		return []Field{{"Name", &v.Name}, {"Selections", &v.Selections}}
	case *userdata.AptSource:
		return []Field{
			{"Name", &v.Name}, {"Source", &v.Source}, {"Filename", &v.Filename}, {"Append", &v.Append}, {"AptKey", &v.AptKey},
		}
	case *userdata.YumRepo:
		return []Field{{"ID", &v.ID}, {"Settings", &v.Settings}}
	case *userdata.Zypper:
		return []Field{{"Repos", &v.Repos}, {"Config", &v.Config}}
	case *userdata.ZypperRepo:
		return []Field{{"ID", &v.ID}, {"BaseURL", &v.BaseURL}, {"Settings", &v.Settings}}
	case *userdata.Snap:
		return []Field{{"Assertions", &v.Assertions}, {"Commands", &v.Commands}}
	case *userdata.Keyboard:
		return []Field{{"Layout", &v.Layout}, {"Model", &v.Model}, {"Variant", &v.Variant}, {"Options", &v.Options}}
	case *userdata.NTP:
		return []Field{
			{"Enabled", &v.Enabled}, {"Client", &v.Client}, {"Pools", &v.Pools}, {"Servers", &v.Servers}, {"Peers", &v.Peers},
			{"Allow", &v.Allow}, {"Config", &v.Config},
		}
	case *userdata.NTPConfig:
		return []Field{
			{"ConfPath", &v.ConfPath}, {"CheckExe", &v.CheckExe}, {"Packages", &v.Packages}, {"ServiceName", &v.ServiceName},
			{"Template", &v.Template},
		}
	case *userdata.CACerts:
		return []Field{{"RemoveDefaults", &v.RemoveDefaults}, {"Trusted", &v.Trusted}}
	case *userdata.ResolvConf:
		return []Field{
			{"Nameservers", &v.Nameservers}, {"SearchDomains", &v.SearchDomains}, {"Domain", &v.Domain}, {"SortList", &v.SortList},
			{"Options", &v.Options},
		}
	case *userdata.Rsyslog:
		return []Field{
			{"ConfigDir", &v.ConfigDir}, {"ConfigFilename", &v.ConfigFilename}, {"Configs", &v.Configs}, {"Remotes", &v.Remotes},
			{"ReloadCommand", &v.ReloadCommand}, {"Install", &v.Install}, {"CheckExe", &v.CheckExe}, {"Packages", &v.Packages},
		}
	case *userdata.RsyslogConfig:
		return []Field{{"Content", &v.Content}, {"Filename", &v.Filename}}
	case *userdata.RsyslogRemote:
		return []Field{{"Name", &v.Name}, {"Target", &v.Target}}
	case *userdata.Swap:
		return []Field{{"Filename", &v.Filename}, {"Size", &v.Size}, {"MaxSize", &v.MaxSize}}
	case *userdata.PhoneHome:
		return []Field{{"URL", &v.URL}, {"Post", &v.Post}, {"Tries", &v.Tries}}
	case *userdata.PowerState:
		return []Field{
			{"Mode", &v.Mode}, {"Delay", &v.Delay}, {"Message", &v.Message}, {"Timeout", &v.Timeout}, {"Condition", &v.Condition},
		}
	case *userdata.Condition:
		return []Field{{"Command", &v.Command}}
	case *userdata.Command:
		return []Field{{"Script", &v.Script}, {"Argv", &v.Argv}}
	case *userdata.Setting:
		return []Field{{"Key", &v.Key}, {"Value", &v.Value}}
	}
	return nil
}
